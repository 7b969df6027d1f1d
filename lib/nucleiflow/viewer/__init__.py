"""`nucleiflow view`: a server on loopback, and the page in `static/` that it serves. See docs/viewer.md.

Places are in micrometres from the corner of level 0. Only the files of marks are in QuPath's pixels.
"""
