# A collector on each node labelled cgwarden.io/watch=true, and the RuntimeClass with which a pod
# opts in. docs/kubernetes.md has the lines for containerd. Name your image in both places below.
apiVersion: v1
kind: Namespace
metadata:
  name: cgwarden
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: cgwarden}
handler: cgwarden
scheduling:
  nodeSelector: {cgwarden.io/watch: "true"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cgwarden, namespace: cgwarden}
data:
  cgwarden.yaml: |
    # The lsm gate lives in the kernel, so it stays shut while this pod is replaced.
    collector: {gate: lsm}

    # The first entry that fits a container applies. The last takes every pod that opts in.
    sandboxes:
      - {annotation: {cgwarden.io/profile: production}, profile: production}
      - {container: {namespace: "*"}, profile: standard}

    # On the node's loopback: reach it with kubectl port-forward.
    console: {listen: "127.0.0.1:7466"}

    # For the node's log shipper. docs/siem.md has the other sinks.
    exporters:
      - {type: file, path: /var/log/cgwarden/findings.jsonl, select: findings}

    # To answer for all nodes in one place, put an invitation into the secret cgwarden-hub.
    #hub: {url: "https://hub.example.com", invite_file: /etc/cgwarden-hub/invite}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cgwarden, namespace: cgwarden}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cgwarden}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cgwarden}
    spec:
      nodeSelector: {cgwarden.io/watch: "true"}
      tolerations: [{operator: Exists}]
      hostPID: true
      # Records then carry the node's name, and the console is not on the pods' network.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      initContainers:
        - name: install-runtime
          image: cgwarden:0.1.0
          command: [cgwarden-node-install, /opt/cgwarden]
          volumeMounts:
            - {name: runtime, mountPath: /opt/cgwarden}
      containers:
        - name: collector
          image: cgwarden:0.1.0
          # A privileged container shares the node's cgroup namespace.
          securityContext: {privileged: true}
          # No limit on CPU: every gated call on the node would wait while the collector is throttled.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          readinessProbe:
            exec: {command: [cgwarden, ps]}
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/cgwarden, readOnly: true}
            - {name: hub, mountPath: /etc/cgwarden-hub, readOnly: true}
            - {name: state, mountPath: /var/lib/cgwarden}
            - {name: log, mountPath: /var/log/cgwarden}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: pins, mountPath: /sys/fs/bpf}
            - {name: security, mountPath: /sys/kernel/security, readOnly: true}
      volumes:
        - {name: config, configMap: {name: cgwarden}}
        - {name: hub, secret: {secretName: cgwarden-hub, optional: true, defaultMode: 0400}}
        - {name: runtime, hostPath: {path: /opt/cgwarden, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/cgwarden, type: DirectoryOrCreate}}
        - {name: log, hostPath: {path: /var/log/cgwarden, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
        - {name: security, hostPath: {path: /sys/kernel/security, type: Directory}}
