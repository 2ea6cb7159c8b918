"""What an operator can tell a node to do. The command line and the dashboard share this table.

A new command is one file with a subclass of `Command`, and one line here.
"""

from swaywatch.runtime.commands import ack, configure, drill, inspect, rebaseline
from swaywatch.runtime.commands.base import Command

_KINDS: list[type[Command]] = [
    ack.Acknowledge,
    inspect.Inspect,
    rebaseline.Rebaseline,
    drill.Drill,
    configure.Configure,
]
COMMANDS = {str(kind.__struct_config__.tag): kind for kind in _KINDS}
