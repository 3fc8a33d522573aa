"""`python -m forkpoint.services.stack.tether PARENT_PID COMMAND...` becomes COMMAND, tied to that parent.

On Linux the command is then stopped even if the parent is killed outright.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0)
    if os.getppid() == int(sys.argv[1]):
        os.execv(sys.argv[2], sys.argv[2:])
