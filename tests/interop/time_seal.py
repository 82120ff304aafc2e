"""Times the JavaScript package's `seal` for 512 values, each first call in a new Node process.

(cd client/js && npm install) && python tests/interop/time_seal.py
"""

import json
import subprocess
from pathlib import Path
from statistics import median

from veilmatch import testing

PACKAGE = Path(__file__).parents[2] / "client/js"
SCRIPT = """
import { checkChallenge, seal } from "veilmatch";
const [challenge, authority, checksFirst] = JSON.parse(process.argv[1]);
const embedding = Array.from({ length: 512 }, () => Math.random() - 0.5);
const options = { action: "verify", authority };
if (checksFirst) await checkChallenge(challenge, options);
const times = [];
for (let call = 0; call < 11; call++) {
  const started = performance.now();
  await seal(challenge, embedding, options);
  times.push(performance.now() - started);
}
console.log(JSON.stringify(times));
"""


def milliseconds(*arguments):
    """Returns the times of the calls, for each of five processes."""
    command = ["node", "--input-type=module", "--eval", SCRIPT, json.dumps(arguments)]
    return [json.loads(subprocess.check_output(command, cwd=PACKAGE)) for _ in range(5)]


def main():
    print("Median ms of: the first call, the first after checkChallenge, and later ones")
    for security in (128, 256):
        with testing.deployment(security) as client:
            authority = (client._connection.folder / "authserver-authority.pem").read_text()
            asked = {
                scheme: client.create_gallery(scheme, scheme, threshold=0.5).challenge("verify", 1)
                for scheme in ("ckks", "bfv", "ntru")
            }
        for scheme, challenge in asked.items():
            cold, checked = (milliseconds(challenge, authority, first) for first in (False, True))
            columns = (
                [run[0] for run in cold],
                [run[0] for run in checked],
                [time for run in cold for time in run[1:]],
            )
            print(f"{security} {scheme:4}", *(f"{median(column):7.1f}" for column in columns))


if __name__ == "__main__":
    main()
