"""Prepared examples on disk, and the tf.data pipeline that yields NumPy batches from them."""
