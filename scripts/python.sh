# Sourced by the scripts that start Python in the user's folder, where a select.py must not shadow
# a module, nor a checkout pass for an install. `python -I` would also hide `pip install --user`
# and PYTHONPATH, and Python 3.10 has no -P.
# shellcheck shell=bash disable=SC2034

# "$python" -c "$without_current_folder; CODE"
without_current_folder='import sys; sys.path[:] = filter(None, sys.path)'
# "$python" -c "$run_module" MODULE [ARGUMENT]...
run_module="$without_current_folder; import runpy
runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
