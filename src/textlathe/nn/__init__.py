"""The torch networks (encoders, decoders and window models), their losses and their kernels."""
