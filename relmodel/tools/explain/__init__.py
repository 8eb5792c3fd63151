"""Why a model allows or forbids an outcome."""
