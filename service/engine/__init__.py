"""Admission, workers, deadlines, models and metrics, for any transport.

A transport takes a `Ticket` from `Engine.admit`, reads the body, and hands `Engine.run` a `Job`.
A new kind of job is one function, like those in `service.engine.jobs`.
"""
