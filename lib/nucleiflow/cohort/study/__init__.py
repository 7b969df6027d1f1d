"""From slides to a study: patients, groups and neighbourhoods."""
