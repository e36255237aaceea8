"""`metasense doctor --test`: each accelerator path beside the CPU's. See docs/hardware.md."""
