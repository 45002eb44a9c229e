# One collector on each node labelled cgwarden.io/watch=true. The project's tests have no cluster,
# so this has never been applied. Build contrib/docker/Dockerfile and name your image below.
apiVersion: v1
kind: Namespace
metadata:
  name: cgwarden
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cgwarden, namespace: cgwarden}
data:
  # Every container of the node's BestEffort and Burstable pods, under the systemd cgroup driver.
  # Read what observe finds before you choose a profile that intervenes.
  cgwarden.yaml: |
    sandboxes:
      - {cgroup: /kubepods.slice/kubepods-b*.slice/*/*.scope, profile: observe}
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
      hostPID: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      containers:
        - name: collector
          image: cgwarden:0.1.0
          # A privileged container shares the node's cgroup namespace.
          securityContext: {privileged: true}
          # Equal requests and limits make the pod Guaranteed, which keeps it out of the pattern.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "1", memory: 512Mi}
          readinessProbe:
            exec: {command: [cgwarden, ps]}
          volumeMounts:
            - {name: config, mountPath: /etc/cgwarden, readOnly: true}
            - {name: state, mountPath: /var/lib/cgwarden}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: pins, mountPath: /sys/fs/bpf}
      volumes:
        - {name: config, configMap: {name: cgwarden}}
        - {name: state, hostPath: {path: /var/lib/cgwarden, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
