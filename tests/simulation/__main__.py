import multiprocessing
import sys
import traceback

from . import simulate


def _failure(seed):
    try:
        simulate(seed)
    except Exception:
        return f"seed {seed}:\n{traceback.format_exc()}"
    return None


if __name__ == "__main__":
    count, first = map(int, sys.argv[1:])
    failed = 0
    with multiprocessing.Pool() as pool:
        for failure in filter(None, pool.imap(_failure, range(first, first + count), 20)):
            failed += 1
            print(failure, flush=True)
    print(f"{count - failed} passed, {failed} failed")
    sys.exit(failed > 0)
