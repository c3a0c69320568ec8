"""Pictures of masks and of the phase space."""
