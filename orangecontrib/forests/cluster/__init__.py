"""Training and predicting on Apache Spark. No Qt."""
