"""Time package ann beside faiss's IVF and HNSW indexes, on one thread, by that thread's CPU time.

The vectors are generated around 1,000 centres, and compared by cosine. faiss's indexes are kept in
the folder, since they are slow to build. Each is timed at its cheapest setting that reaches the recall.
"""

import argparse
import subprocess
import time
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

DIMENSION, CENTRES, QUERIES, K, RECALL = 64, 1000, 300, 200, 0.95
FILTERED_QUERIES = 50
Vectors = NDArray[np.float32]
Rows = NDArray[np.int64]


def generate(count: int, noise: float) -> Vectors:
    rng = np.random.default_rng(1)
    centres = rng.standard_normal((CENTRES, DIMENSION), dtype=np.float32)
    vectors: Vectors = rng.standard_normal((count, DIMENSION), dtype=np.float32)
    vectors *= noise
    vectors += centres[rng.integers(CENTRES, size=count)]
    faiss.normalize_L2(vectors)
    return vectors


def build(kind: str, items: Vectors, folder: Path) -> Any:
    path = folder / kind
    if not path.exists():
        began = time.thread_time()
        index = faiss.index_factory(DIMENSION, kind, faiss.METRIC_INNER_PRODUCT)
        if kind.startswith("IVF"):
            index.cp.max_points_per_centroid = 64
        index.train(items)
        index.add(items)
        path.with_suffix(".seconds").write_text(f"{time.thread_time() - began:.1f}")
        faiss.write_index(index, str(path))
    print(f"{kind}: built in {path.with_suffix('.seconds').read_text()} s, {path.stat().st_size >> 20} MiB")
    return faiss.read_index(str(path))


def recall(found: Rows, truth: Rows) -> float:
    return float(np.mean([np.isin(want, got).mean() for got, want in zip(found, truth, strict=True)]))


def measure(index: Any, queries: Vectors, truth: Rows, selector: Any) -> str:
    is_ivf = isinstance(index, faiss.IndexIVF)
    setting = 1 if is_ivf else K // 4
    while True:
        if is_ivf:
            params = faiss.SearchParametersIVF(nprobe=setting, sel=selector)
        else:
            params = faiss.SearchParametersHNSW(efSearch=setting, sel=selector)
        times: list[float] = []
        while len(times) < 5:
            began = time.thread_time()
            found = index.search(queries, K, params=params)[1]
            times.append((time.thread_time() - began) / len(queries))
            if (reached := recall(found, truth)) < RECALL:
                break
        if reached >= RECALL or times[0] > 0.005:
            return f"{min(times) * 1e6:.0f} us at a recall of {reached:.3f} (setting {setting})"
        setting += max(1, setting // 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", help="the program built from the folder of that name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--noise", type=float, default=0.5, help="a cluster's deviation; that of the centres is 1")
    parser.add_argument("--indexes", nargs="*", default=["IVF1024,Flat", "IVF4096,Flat", "HNSW16"])
    args = parser.parse_args()
    faiss.omp_set_num_threads(1)
    folder = args.folder / f"{args.items}-{args.noise}"
    folder.mkdir(parents=True, exist_ok=True)

    vectors = generate(QUERIES + args.items, args.noise)
    queries, items = vectors[:QUERIES], vectors[QUERIES:]
    queries.tofile(folder / "queries")
    items.tofile(folder / "items")
    truth = faiss.knn(queries, items, K, faiss.METRIC_INNER_PRODUCT)[1]
    # The filter passes every hundredth item.
    few = queries[:FILTERED_QUERIES]
    filtered_truth = 100 * faiss.knn(few, items[::100].copy(), K, faiss.METRIC_INNER_PRODUCT)[1]
    truth.tofile(folder / "truth")
    filtered_truth.tofile(folder / "filtered-truth")
    bitmap = np.packbits(np.arange(args.items) % 100 == 0, bitorder="little")

    for kind in args.indexes:
        index = build(kind, items, folder)
        print("  all:", measure(index, queries, truth, None))
        print("  1%: ", measure(index, few, filtered_truth, faiss.IDSelectorBitmap(bitmap)), flush=True)
    subprocess.run([args.measure, folder], check=True)


if __name__ == "__main__":
    main()
