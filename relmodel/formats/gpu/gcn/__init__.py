"""AMD's GCN assembly, for gfx6 to gfx9."""
