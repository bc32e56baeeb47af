"""How often a real `transformers serve` on loopback gives the answers of the decoder, with constraints off."""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

from dataset_scripts.reader import open_split
from modeling_rivcot.configuration_rivcot import Decoding
from modeling_rivcot.jobs import Job
from rivcot import load_model
from rivcot.hub.exports import export_model
from rivcot.inference.decoder import Decoder
from rivcot.inference.engine import Engine
from tests.servers import transformers_serve

from .measuring import FIRST_STARTER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=FIRST_STARTER, help="default: the first starter, which writes its boxes")
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int, default=40)
    args = parser.parse_args()
    jobs = [Job(r.image, r.question) for r in islice(open_split(args.dataset, args.split).records(), args.limit)]
    decoding = Decoding(constrained=False, batch_size=8)

    with tempfile.TemporaryDirectory() as scratch:
        export_model(args.model, folder := Path(scratch) / "model")
        model = load_model(folder, device="cpu")
        local = dict(Decoder(model, decoding).run(jobs))
        with transformers_serve(folder) as url:
            served = dict(Engine(str(folder), base_url=url, timeout=600, retries=1).run(jobs, decoding))
    answers = sum(local[i].answer is not None and local[i].answer == served[i].answer for i in local)
    print(f"of {len(jobs)}: same answer {answers}, same text {sum(local[i].text == served[i].text for i in local)}")


if __name__ == "__main__":
    main()
