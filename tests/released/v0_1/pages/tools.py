import subprocess
import sys

import numpy as np
import castwise as cw

lowered = cw.jit(lambda x: np.tanh(x).sum()).lower(np.ones(4096, np.float32))
opt = [sys.executable, "-m", "castwise.tools.opt", "-p", "opencl-pipeline", "-t", "opencl"]
assert subprocess.check_output(opt, input=lowered.ir("array"), text=True) == lowered.source
