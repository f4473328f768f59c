# For a Prefect server or Cloud workspace that you already run: see docs/operating.md.
# Set the settings file's path, the schedule and the work pool, then: prefect deploy --all
# For another settings file, repeat the four deployments under other names.
name: tillwise

pull: []  # Tillwise is installed where the worker runs, so there is no code to fetch

deployments:
  - name: weekly
    entrypoint: tillwise.server.pipeline.pipeline
    parameters:
      config: &config /srv/shop/tillwise.toml
      unattended: true
    concurrency_limit: 1
    schedules:
      - cron: "0 3 * * 1"
        timezone: Asia/Tokyo
    work_pool: &work_pool
      name: tillwise

  # Start these from the UI or an automation. The launch flow refuses a draft that nobody has approved.
  - name: launch
    entrypoint: tillwise.server.campaigns.launch
    parameters:
      config: *config
    work_pool: *work_pool

  - name: deliver
    entrypoint: tillwise.server.campaigns.deliver
    parameters:
      config: *config
    work_pool: *work_pool

  - name: measure
    entrypoint: tillwise.server.campaigns.measure
    parameters:
      config: *config
    work_pool: *work_pool
