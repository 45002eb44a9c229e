# Programs that start another command, here or elsewhere. docs/commands.md explains the format.
tools:
  sudo doas:
    options: [-u --user USER, -g --group GROUP, -h --host HOST, -p --prompt TEXT, -C --close-from N,
              -D --chdir DIR, -R --chroot DIR, -r --role ROLE, -t --type TYPE, -T --command-timeout N,
              -U --other-user USER]
    runs: {after: 0}
  su runuser:
    options: [-c --command TEXT, -s --shell FILE, -g --group GROUP, -u --user USER]
    runs: {option: -c}
  env:
    options: [-u --unset NAME..., -C --chdir DIR, -S --split-string TEXT]
    runs: {after: 0, option: -S}
  exec: {options: [-a NAME], runs: {after: 0}}
  builtin nohup setsid unbuffer: {runs: {after: 0}}
  command: {options: [-v NAME, -V NAME], runs: {after: 0}}
  time: {options: [-f --format TEXT, -o --output FILE], runs: {after: 0}}
  nice: {options: [-n --adjustment N], runs: {after: 0}}
  ionice: {options: [-c --class N, -n --classdata N], runs: {after: 0}}
  stdbuf: {options: [-i MODE, -o MODE, -e MODE], runs: {after: 0}}
  timeout: {options: [-s --signal NAME, -k --kill-after TIME], runs: {after: 1}}
  flock:
    options: [-w --timeout N, -E --conflict-exit-code N, -c --command TEXT]
    runs: {after: 1, option: -c}
  sshpass: {options: [-p PASSWORD, -f FILE, -d FD, -P PROMPT], runs: {after: 0}}

  npx pnpx bunx:
    options: [-p --package NAME..., -c --call TEXT, -w --workspace NAME..., --registry URL,
              --prefix DIR, --cache DIR]
    runs: {after: 0, option: -c}
  npm:
    options: [-C --prefix DIR, -w --workspace NAME..., --registry URL, --userconfig FILE, --cache DIR,
              --loglevel LEVEL, --tag TAG, --access LEVEL, --otp CODE]
    verbs:
      exec x: {options: [--package NAME..., -c --call TEXT], runs: {after: 0, option: -c}}
  pnpm:
    options: [-C --dir DIR, -F --filter NAME..., --registry URL, --package NAME...]
    verbs: {exec dlx: {runs: {after: 0}}}
  yarn:
    options: [--cwd DIR, --registry URL]
    verbs:
      exec dlx: {options: [-p --package NAME...], runs: {after: 0}}
      npm: {verbs: {}}
  bun: {options: [--cwd DIR], verbs: {x: {runs: {after: 0}}}}
  uvx: {options: [--from NAME, --with NAME..., -p --python VERSION], runs: {after: 0}}
  uv:
    options: [--directory DIR, --project DIR, -p --python VERSION, --with NAME..., --from NAME,
              --env-file FILE..., --extra NAME..., --group NAME..., --package NAME]
    verbs: {run: {runs: {after: 0}}, tool: {verbs: {run: {runs: {after: 0}}}}}
  poetry pipenv pdm hatch pipx rye pixi:
    options: [-C --directory DIR, --spec NAME]
    verbs: {run: {runs: {after: 0}}}
  conda mamba micromamba:
    options: [-n --name NAME, -p --prefix DIR, --cwd DIR]
    verbs: {run: {runs: {after: 0}}}
  bundle bundler composer: {verbs: {exec: {runs: {after: 0}}}}
  dotenv: {options: [-e FILE..., -f FILE, -v VARIABLE...], runs: {after: 0}}
  cross-env: {runs: {after: 0}}
  doppler op infisical railway:
    options: [-p --project NAME, -c --config NAME, -e --env --environment NAME, -s --service NAME,
              --env-file FILE]
    verbs: {run: {runs: {after: 0}}}

  ssh autossh:
    options: [-B NAME, -b ADDRESS, -c CIPHER, -D PORT..., -E FILE, -e CHAR, -F FILE, -I FILE, -i FILE...,
              -J HOST, -L PORTS..., -l USER, -m MAC, -O COMMAND, -o OPTION..., -p PORT, -Q QUERY,
              -R PORTS..., -S PATH, -W HOST, -w DEVICE]
    runs: {after: 1, shell: true, remote: true}
  vagrant:
    verbs: {ssh: {options: [-c --command TEXT], runs: {option: -c, remote: true}}}
  lxc incus: {verbs: {exec: {options: [--env PAIR..., --cwd DIR], runs: {after: 1, remote: true}}}}
