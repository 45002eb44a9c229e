# Container engines, clusters, clouds and hosting platforms.
tools:
  docker podman nerdctl:
    options: [-H --host URL, --context NAME, --config DIR, --log-level LEVEL]
    places: [host --host, context --context]
    verbs:
      exec: &container_exec
        options: [-e --env PAIR..., --env-file FILE..., -u --user NAME, -w --workdir DIR,
                  --detach-keys KEYS, --index N]
        runs: {after: 1, remote: true}
      run create: &container_run
        options: [-v --volume MOUNT..., --mount MOUNT..., --pid MODE, -e --env PAIR..., --name NAME]
      rm: &container_rm {options: [-f --force, -v --volumes]}
      container: {verbs: {exec: *container_exec, run create: *container_run, rm: *container_rm}}
      volume image system network buildx stack service: {verbs: {}}
      compose: &compose
        options: [-f --file FILE..., -p --project-name NAME, --profile NAME..., --env-file FILE...,
                  --project-directory DIR]
        verbs:
          exec: *container_exec
          run:
            options: [-e --env PAIR..., -u --user NAME, -w --workdir DIR, -v --volume MOUNT...,
                      --name NAME, --entrypoint PROGRAM]
            runs: {after: 1, remote: true}
          down: {options: [-v --volumes, -t --timeout N, --rmi WHICH]}
          rm: *container_rm
  docker-compose podman-compose: *compose
  kubectl oc:
    options: [-n --namespace NAME, --context NAME, --cluster NAME, --kubeconfig FILE, --user NAME,
              -s --server URL, --token TOKEN, --as NAME, --request-timeout TIME, -v LEVEL,
              -o --output FORMAT, -l --selector LABELS, -c --container NAME]
    places: [host --server, context --context --cluster, namespace --namespace]
    verbs:
      exec rsh: {runs: {after: 1, remote: true}}
      rollout config: {verbs: {}}
  helm:
    options: [-n --namespace NAME, --kube-context NAME, --kubeconfig FILE, -f --values FILE...,
              --set PAIR...]
    places: [context --kube-context, namespace --namespace]
  terraform tofu terragrunt: {single_dash: true, verbs: {state workspace run-all run: {verbs: {}}}}
  pulumi: {options: [-C --cwd DIR, -s --stack NAME], places: [stack --stack]}
  cdk serverless sls: {options: [--profile NAME, -a --app COMMAND, -s --stage NAME, -c --context PAIR...]}
  aws:
    options: [--profile NAME, --region NAME, --output FORMAT, --endpoint-url URL, --query TEXT,
              --ca-bundle FILE, --color WHEN]
    places: [host --endpoint-url, profile --profile, region --region]
    verbs: {'*': {verbs: {}}}
  gcloud:
    options: [--project NAME, --account NAME, --configuration NAME, --format FORMAT, --zone NAME,
              --region NAME]
    places: [project --project]
    verbs:
      compute: {verbs: {ssh: {options: [--command TEXT], runs: {option: --command, remote: true}}}}
  gsutil: {options: [-o SETTING..., -h HEADER..., -u PROJECT]}
  fly flyctl:
    options: [-a --app NAME, -c --config FILE]
    places: [app --app]
    verbs:
      ssh: {verbs: {console: {options: [-C --command TEXT], runs: {option: -C, remote: true}}}}
  heroku:
    options: [-a --app NAME, -r --remote NAME]
    places: [app --app]
    verbs: {run: {runs: {after: 0, shell: true, remote: true}}}
  gh glab:
    options: [-R --repo NAME]
    verbs:
      api: {options: [-X --method METHOD, -H --header TEXT..., -f --raw-field PAIR..., -F --field PAIR...]}
      '*': {verbs: {}}

effects:
  destroys-infrastructure:
    - terraform|tofu|terragrunt ... destroy|destroy-all !plan
    - terraform|tofu|terragrunt ... apply -destroy|--destroy
    - terraform|tofu state rm
    - terraform|tofu workspace delete
    - pulumi destroy|down !--preview-only
    - pulumi stack rm
    - cdk|cdktf|vagrant destroy
    - serverless|sls|sst remove
    - sam|amplify|eksctl|kops delete
    - kubectl|oc delete|drain
    - kubectl|oc replace --force
    - helm uninstall|delete|del|un
    - argocd app delete
    - flux uninstall|delete
    - nomad ... stop -purge
    - aws * delete-*|terminate-*|batch-delete-*|purge-*|deregister-*|schedule-key-deletion
    - aws s3 rb
    - aws s3 rm --recursive
    - gcloud|az|doctl|hcloud|linode-cli|scw|oci|ibmcloud|openstack ... delete|destroy|purge|delete-batch|terminate
    - gcloud storage rm -r|-R|--recursive
    - gsutil|s3cmd|mc rb
    - gsutil|s3cmd|mc rm|del -r|-R|--recursive
    - fly|flyctl ... destroy|delete
    - heroku destroy|*:destroy|*:delete
    - vercel|vc remove|rm
    - vercel|vc project|projects|domains|env remove|rm
    - netlify|ntl sites:delete
    - railway down|delete
    - railway volume|environment|service delete
    - wrangler|supabase ... delete
    - firebase *:delete|hosting:disable
    - gh|glab repo|release delete
    - npm|pnpm unpublish
    - gh|glab api repos/*|/repos/*|projects/* --method=DELETE
    - vault secrets disable
    - vault kv destroy
    - kafka-topics|kafka-topics.sh --delete
    - zfs|zpool destroy
    - lvremove|vgremove
    - virsh undefine|vol-delete
  removes-containers:
    - docker|podman|nerdctl rm
    - docker|podman|nerdctl container rm|remove|prune
    - docker|podman|nerdctl system prune
    - docker|podman|nerdctl compose down|rm
    - docker|podman|nerdctl stack|service rm
    - docker-compose|podman-compose down|rm
    - lxc|incus delete
  removes-volumes:
    - docker|podman|nerdctl volume rm|remove|prune
    - docker|podman|nerdctl system prune --volumes
    - docker|podman|nerdctl compose down --volumes
    - docker-compose|podman-compose down --volumes
    - podman system reset
  rewrites-remote-history:
    - gh repo sync --force
    - gh api */git/refs/* --raw-field=force=true|--field=force=true
    - hg push -f|--force
  publishes:
    - npm|pnpm|yarn|bun|cargo|poetry|uv|flit|hatch|pdm|lerna|vsce publish|unpublish
    - yarn npm publish
    - twine upload
    - docker|podman|buildah|helm|gem push
    - docker|podman image push
    - docker|podman|buildah --push
    - dotnet nuget push
    - mvn|mvnw|gradle|gradlew ... deploy|publish
    - gh|glab release create
  deploys:
    - terraform|tofu|terragrunt|pulumi|cdk|serverless|fly|flyctl ... apply|up|deploy
    - kubectl|oc|helm apply|create|replace|patch|edit|scale|set|exec|install|upgrade|rollback
    - kubectl|oc rollout restart|undo
    - firebase|netlify|wrangler|convex deploy
    - vercel|vc --prod
    - supabase db push
    - ansible-playbook !--check|--syntax-check
  prints-secret:
    - gh auth token
    - gcloud ... print-access-token
    - gcloud secrets versions access
    - az ... get-access-token
    - az keyvault secret show
    - aws * get-secret-value|export-credentials
    - vault kv get
    - kubectl|oc get secret|secrets|secret/* --output
  searches-for-secrets:
    - trufflehog|gitleaks|detect-secrets|noseyparker|lazagne
