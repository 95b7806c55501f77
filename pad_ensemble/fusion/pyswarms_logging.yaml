# A logging set-up that changes nothing. Without one, pyswarms takes over the root logger and writes report.log.
version: 1
incremental: true
