"""Finds and measures the nuclei of each tile."""

from dataclasses import dataclass

from nucleiflow.core.grid import Box
from nucleiflow.core.parallel import run_tiles
from nucleiflow.features.nucleus import measure_nuclei
from nucleiflow.segmentation import Segmenter, window_around
from nucleiflow.segmentation.members.network import load_session
from nucleiflow.steps.tile import open_tiles, tile
from nucleiflow.stores.checkpoints import Checkpoints, Piece, cut_into_pieces
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tiles import TileStore


def segment(job: SlideJob) -> None:
    """Carries on from the tiles that an earlier try finished."""
    tile(job)
    inspection = Inspection.load(job)
    cores = inspection.tiles(job.settings.tile_px)
    checkpoints = Checkpoints(job.work)
    finished = checkpoints.finished_tiles()
    if not finished or not finished.issubset(cores):
        checkpoints.clear()
        finished = set()
    segmenter = Segmenter(inspection.fitted, job.settings, inspection.grid)
    analyse = _TileAnalysis(inspection, open_tiles(job), segmenter)
    run_tiles(analyse, [core for core in cores if core not in finished], checkpoints.add_tile, job)
    if len(cores) > job.threads:  # The network's buffers are large by now, and the merge needs the room.
        load_session.cache_clear()


@dataclass(frozen=True)
class _TileAnalysis:
    inspection: Inspection
    tiles: TileStore
    segmenter: Segmenter

    def __call__(self, core: Box) -> list[Piece]:
        grid = self.inspection.grid
        window = window_around(core, grid)
        rgb, analysed = self.tiles.read(window), self.inspection.analysed(window)
        found = self.segmenter.find(rgb, analysed, window, core)
        masks, owned = found.masks, found.owned
        columns = measure_nuclei(masks, owned, rgb, analysed, window, grid, self.inspection.glass)
        columns |= {name: values[owned] for name, values in found.columns.items()}
        return cut_into_pieces(columns, masks.take(owned), grid)
