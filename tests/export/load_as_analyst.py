"""Runs in the environment of `make analysts`, and writes what the libraries find in a folder's exports."""

import json
import sys
from pathlib import Path

import anndata
import numpy as np
import spatialdata
import squidpy
from astropy.stats import RipleysKEstimator


def plain(table):
    return {
        "names": table.obs_names.tolist(),
        "features": dict(zip(table.var_names, table.X.T.tolist(), strict=True)),
        "places": table.obsm["spatial"].tolist(),
        "obs": json.loads(table.obs.reset_index(drop=True).to_json()),
        "kinds": table.obs.dtypes.astype(str).to_dict(),
        "colours": list(table.uns["cell_type_colors"]),
    }


folder = Path(sys.argv[1])
cohort, store = anndata.read_h5ad(folder / "cohort.h5ad"), spatialdata.read_zarr(folder / "cohort.zarr")
found = {"h5ad": plain(cohort), "zarr": plain(store["table"]), "systems": sorted(store.coordinate_systems)}

squidpy.gr.spatial_neighbors_radius(cohort, radius=20, library_key="slide")
found["neighbours"] = cohort.obsp["spatial_connectivities"].getnnz(axis=1).tolist()

found["centroids"] = []
for element in store["table"].uns["spatialdata_attrs"]["region"]:
    shapes, table = spatialdata.join_spatialelement_table(
        sdata=store, spatial_element_names=element, table_name="table", how="inner"
    )
    placed = spatialdata.transform(shapes[element], to_coordinate_system=element.removesuffix("_nuclei"))
    found["centroids"] += placed.centroid.loc[table.obs["nucleus_id"]].get_coordinates().values.tolist()

points = np.load(folder / "points.npy")
estimator = RipleysKEstimator(800 * 1200, x_max=800, y_max=1200, x_min=0, y_min=0)
found["ripley_l"] = estimator.Lfunction(points, np.array([20, 50, 100]), mode="ohser").tolist()
(folder / "found.json").write_text(json.dumps(found))
