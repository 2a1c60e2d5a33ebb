"""Features, rasters and maps. GDAL and PROJ are imported when first used, so that the canvas starts quickly."""
