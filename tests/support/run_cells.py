"""Runs a script in Jupytext's percent format as a notebook: `# %%` starts a cell, `# %name` is a magic."""

import re
import sys
import textwrap
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for text in re.split(r"(?m)^# %%(?: .*)?$", Path(sys.argv[1]).read_text())[1:]:
    cell = re.sub(r"(?m)^# (?=%%?\w)", "", text).strip()
    print(f"\n{textwrap.indent(cell, '│ ', lambda line: True)}\n", flush=True)
    if not shell.run_cell(cell, store_history=True).success:
        sys.exit(1)
