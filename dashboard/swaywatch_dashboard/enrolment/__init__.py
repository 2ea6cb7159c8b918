"""The server's side of `swaywatch.protocol.enrolment`. It needs no `dashboard` extra."""
