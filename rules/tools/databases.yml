# Database clients, and the frameworks and migration tools that can empty a database.
tools:
  psql:
    options: [-c --command TEXT..., -f --file FILE..., -h --host HOST, -p --port N, -U --username NAME,
              -d --dbname NAME, -v --set PAIR...]
    places: [host --host, database --dbname operand]
  dropdb:
    options: [-h --host HOST, -p --port N, -U --username NAME, --maintenance-db NAME]
    places: [host --host, database operand]
  pg_restore:
    options: [-h --host HOST, -p --port N, -U --username NAME, -d --dbname NAME]
    places: [host --host, database --dbname]
  mysql mariadb mysqladmin mariadb-admin:
    options: [-e --execute TEXT..., -h --host HOST, -P --port N, -u --user NAME, -D --database NAME,
              -S --socket PATH]
    places: [host --host]
  mysql mariadb: {places: [database --database operand]}
  mongosh mongo:
    options: [--host HOST, --port N, --eval TEXT..., -u --username NAME, -p --password TEXT,
              --authenticationDatabase NAME, -f --file FILE...]
    places: [host --host, database operand]
  redis-cli valkey-cli:
    options: [-h HOST, -p PORT, -a PASSWORD, -n NUMBER, -u URL, --user NAME]
    places: [host -h, database -n -u]
  manage django-admin django artisan:
    options: [--database NAME, --settings MODULE]
    places: [database --database, settings --settings --env]
  alembic: {options: [-c --config FILE, -n --name NAME, -x SETTING...]}
  flyway goose migrate: {single_dash: true}
  migrate: {options: [-path DIR, -source URL, -database URL], places: [database -database]}

effects:
  runs-statements:
    - psql|pgcli|mysql|mariadb|mycli|sqlite3|duckdb|sqlcmd|sqlplus|usql|snowsql|cqlsh|cockroach
    - mongosh|mongo|redis-cli|valkey-cli|clickhouse|clickhouse-client|cypher-shell|influx|trino
    - bq query
    - prisma db execute
    - supabase db query
    - turso db shell
    - wrangler d1 execute
    - manage|django-admin|django dbshell
    - rails db|dbconsole
    - wp db query
    - heroku pg:psql
  runs-application-code:
    - manage|django-admin|django|flask shell|shell_plus
    - rails runner|r
    - artisan tinker
  destroys-database:
    - dropdb|pg_dropcluster|pg_resetwal
    - pg_restore -c|--clean
    - mysqladmin|mariadb-admin ... drop
    - mongorestore --drop
    - etcdctl del --prefix|--from-key
    - rabbitmqctl reset|force_reset|delete_vhost|purge_queue
    # JavaScript
    - prisma migrate reset
    # It empties the database that it is given as a shadow.
    - prisma migrate diff --shadow-database-url
    - prisma db push --force-reset|--accept-data-loss
    - drizzle-kit push|push:* --force
    - supabase db reset
    - sequelize|sequelize-cli db:drop|db:migrate:undo:all|db:seed:undo:all
    - typeorm|typeorm-ts-node-commonjs|typeorm-ts-node-esm ... schema:drop
    - knex ... migrate:rollback --all
    - mikro-orm schema:drop|schema:fresh|migration:fresh
    - ace migration:fresh|migration:reset|migration:refresh|db:wipe|db:truncate
    - payload migrate:fresh|migrate:reset|migrate:refresh
    - db-migrate reset|db:drop
    - meteor reset
    # Python
    - manage|django-admin|django flush|reset_db|reset_schema
    - alembic downgrade base !--sql
    - flask ... db downgrade base
    - airflow|superset db reset
    # Ruby
    - rails|rake ... db:drop|db:drop:*|db:reset|db:reset:*|db:purge|db:purge:*|db:migrate:reset !RAILS_ENV=test
    - rails|rake ... db:schema:load|db:structure:load|db:truncate_all|db:seed:replant !RAILS_ENV=test
    - rails|rake db:migrate ... VERSION=0 !RAILS_ENV=test
    # PHP
    - artisan|sail ... migrate:fresh|migrate:reset|migrate:refresh|db:wipe !--env=testing|--pretend
    - console|symfony ... doctrine:database:drop|doctrine:schema:drop|d:d:d !--env=test
    - console|symfony ... doctrine:fixtures:load !--append|--env=test
    - wp db reset|drop|clean
    - wp site empty
    - drush ... sql:drop|sql-drop|site:install|site-install
    # Java
    - flyway ... clean
    - liquibase ... dropAll|drop-all
    - mvn|mvnw ... flyway:clean|liquibase:dropAll
    - gradle|gradlew ... flywayClean|dropAll
    # .NET
    - dotnet ef database drop
    - dotnet ef database update 0
    - dotnet-ef database drop
    - dotnet-ef database update 0
    # Elixir, Go and Rust
    - mix ... ecto.drop|ecto.reset
    - mix ecto.rollback --all
    - goose ... reset
    - goose ... down-to 0
    - migrate drop
    - migrate down -all
    - dbmate ... drop
    - atlas schema clean
    - diesel database reset|drop
    - sqlx|cargo-sqlx|cargo ... database|db reset|drop
    - sea-orm-cli migrate fresh|reset|refresh
    # Hosted databases
    - heroku pg:reset
    - turso db destroy
    - pscale database|branch delete
    - neonctl|neon databases|branches|projects delete|reset
    - firebase firestore:delete|database:remove
    - convex import --replace|--replace-all
    - bq rm
