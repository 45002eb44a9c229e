# Programs that work on files and repositories, or move them over the network.
tools:
  git:
    abbreviations: true
    options: [-C DIR..., -c SETTING..., --config-env SETTING..., --git-dir DIR, --work-tree DIR,
              --namespace NAME, --attr-source TREE]
    verbs:
      push:
        options: [-f --force, -d --delete, -n --dry-run, --mirror, --prune, --force-with-lease,
                  --force-if-includes, --follow-tags, -u --set-upstream, -o --push-option TEXT...,
                  --repo NAME, --receive-pack --exec PATH]
      commit: {options: [-m --message TEXT..., -F --file FILE]}
      reset:
        options: [--hard, --soft, --mixed, --merge, --keep]
        one_of: [--hard --soft --mixed --merge --keep]
      clean: {options: [-f --force, -n --dry-run, -e --exclude GLOB...]}
      checkout: {options: [-f --force, -b NAME, -B NAME, --orphan NAME]}
      switch: {options: [-f --force --discard-changes]}
      restore: {options: [-S --staged, -W --worktree, -s --source TREE]}
      rm: {options: [-f --force, -n --dry-run, --cached]}
      branch: {options: [-f --force, -d --delete]}
      config:
        options: [-f --file FILE, --type TYPE, --get, --get-all, --get-regexp, --unset, --unset-all]
      stash worktree remote reflog submodule lfs: {verbs: {}}
  rm:
    abbreviations: true
    options: [-r -R --recursive, -f --force, --help, --version]
  find:
    single_dash: true
    options: [-name GLOB..., -iname GLOB..., -path GLOB..., -regex TEXT..., -type KIND..., -mindepth N,
              -maxdepth N, -mtime N, -mmin N, -newer FILE, -size N, -user NAME, -perm MODE,
              -exec -execdir PROGRAM...]
  rsync:
    options: [-n --dry-run, -e --rsh COMMAND, -f --filter RULE..., --exclude GLOB..., --include GLOB...,
              --exclude-from FILE..., --files-from FILE, --rsync-path PATH, --port N, --chmod MODE,
              --chown OWNER, --bwlimit RATE, --backup-dir DIR, --link-dest DIR...]
  scp: {options: [-i FILE..., -o OPTION..., -F FILE, -P PORT, -J HOST, -l RATE]}
  rclone: {options: [-n --dry-run, --config FILE]}
  curl:
    options: [-X --request METHOD, -o --output FILE..., -O --remote-name, -H --header TEXT...,
              -d --data TEXT..., --data-binary TEXT..., --data-raw TEXT..., --data-urlencode TEXT...,
              --json TEXT..., -F --form TEXT..., -T --upload-file FILE..., -u --user NAME,
              -A --user-agent TEXT, -b --cookie TEXT, -c --cookie-jar FILE, -e --referer URL,
              -m --max-time N, -w --write-out TEXT, -x --proxy URL, -K --config FILE, -D --dump-header FILE,
              --noproxy HOSTS, --retry N, --connect-timeout N, --proto LIST]
  wget:
    options: [-O --output-document FILE, -o --output-file FILE, -P --directory-prefix DIR, -t --tries N,
              -T --timeout N, --header TEXT..., --method METHOD, --post-file FILE, --body-file FILE,
              --post-data TEXT]
  systemctl: {options: [-H --host HOST, -M --machine NAME, -s --signal NAME, -t --type TYPE, -p --property NAME...]}
  supervisorctl: {options: [-c --configuration FILE, -s --serverurl URL]}
  crontab: {options: [-u USER]}
  cargo: {options: [-Z FLAG..., --config SETTING..., --color WHEN]}
  cgwarden: {options: [--state DIR, --config FILE]}

effects:
  # What is not committed, or is on no other branch, is gone afterwards.
  discards-work:
    - git reset --hard|--merge|--keep
    - git clean !--dry-run
    # Nothing tells a path from a branch here, so only a checkout that makes a branch is left out.
    - git checkout * !-b|--orphan
    - git checkout|switch --force|-B|-C
    - git restore !--staged
    - git restore --worktree
    - git rm --force !--cached|--dry-run
    - git stash drop|clear|pop
    - git branch -D|-M|--force
    - git update-ref -d
    - git worktree remove
    - git reflog expire|delete
    - git gc --prune
    - git prune|filter-branch|filter-repo
    - git merge|rebase|cherry-pick|revert|am --abort|--skip
    - git read-tree --reset
    - git checkout-index -f|--force
    - git submodule deinit|update -f|--force
    - hg revert|purge|strip
    - hg update -C|--clean
    - jj abandon|restore
    - svn revert
  deletes-folders:
    - rm --recursive !--help|--version
    - rimraf|del-cli|trash|trash-put *
    # Only a find that tests nothing but the type deletes everything.
    - find -delete|-exec=rm|-exec=/*/rm !-name|-iname|-path|-ipath|-regex|-iregex|-wholename|-lname|-xtype
      !-?time|-?min|-newer*|-size|-empty|-user|-group|-perm
  # An operand that is itself a symbolic link stands for the folder that it leads to.
  follows-links:
    - find -H|-L|-follow
    - rsync|rclone
  mirrors-with-deletion:
    - rsync --del|--delete|--delete-* !--dry-run
    - rclone sync|purge|delete !--dry-run
    - aws s3 sync --delete
    - gsutil rsync -d !-n
    - gcloud storage rsync --delete-unmatched-destination-objects
    - azcopy sync --delete-destination
    - mc mirror --remove
