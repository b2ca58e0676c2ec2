"""A seeded simulator of incidents, each with logs, a git history and a known cause.

`plan` decides what happens, `history` and `repository` make the commits, `traffic` and `mechanisms`
make the requests, `styles` and `platform_logs` write them down, and `case` joins the parts.
"""
