"""Finds and measures the nuclei of each tile."""

from dataclasses import dataclass
from math import prod

from nucleiflow.core.grid import Box
from nucleiflow.core.parallel import run_tiles
from nucleiflow.features.nucleus import measure_nuclei
from nucleiflow.segmentation import Segmenter
from nucleiflow.segmentation.members.network_file import close_networks
from nucleiflow.stores.checkpoints import Checkpoints, Piece, cut_into_pieces
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tiles import TileStore


def segment(job: SlideJob) -> None:
    """Checkpoints the nuclei of `job`'s slide. It carries on from the tiles that an earlier try finished."""
    inspection = Inspection.load(job)
    cores = inspection.cores(job.settings.tile_px)
    checkpoints = Checkpoints(job.folders["segment"])
    finished = checkpoints.finished_tiles()
    if not finished or not finished.issubset(cores):
        checkpoints.clear()
        finished = set()
    segmenter = Segmenter(inspection.fitted, inspection.stain_type.adapted(job.settings), inspection.grid)
    analyse = _TileAnalysis(inspection, inspection.tile_store, segmenter)
    # With the small tiles last, the threads end together.
    left = sorted((core for core in cores if core not in finished), key=lambda core: -prod(core.shape))
    run_tiles(analyse, left, checkpoints.add_tile, job.threads, job.progress, job.settings.run.dask_address)
    checkpoints.save_outsiders()
    if len(cores) > job.threads:  # The network's buffers are large by now, and the merge needs the room.
        close_networks()


@dataclass(frozen=True)
class _TileAnalysis:
    inspection: Inspection
    tiles: TileStore
    segmenter: Segmenter

    def __call__(self, core: Box) -> list[Piece]:
        grid, area = self.inspection.grid, self.inspection.area
        window = self.segmenter.window_around(core)
        rgb, analysed = self.tiles.read(window), area.with_surroundings.mask(window)
        found = self.segmenter.find(rgb, analysed, window, core)
        masks, owned = found.masks, found.owned
        glass, reference = self.inspection.glass, self.inspection.findings.staining.reference
        columns = measure_nuclei(masks, owned, rgb, analysed, window, grid, glass, reference)
        columns |= {name: values[owned] for name, values in found.columns.items()}
        is_inside = area.allows(columns["x_px"], columns["y_px"], window)
        names = self.inspection.stain_type.columns
        return cut_into_pieces(columns, masks.take(owned), found.appearance[owned], is_inside, grid, names)
