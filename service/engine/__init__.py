"""Admission, workers, deadlines, models and metrics, for any transport.

A transport takes a `Ticket` from `Engine.admit`, reads the body, and hands `Engine.run` a `Job`.
A new kind of job is one function, like those in `service.engine.jobs`.

`admission` bounds what is in flight, and `memory` what all processes use. `pool` queues jobs and
runs them. `store` holds the models: `model_files` is their folder, `snapshots` what workers map,
`loading` brings a version into the workers, and `reloading` follows the folder.
"""
