# The programs that `make test-recipes` runs.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - accelerate=1.13
  - apptainer=1.4
  - conda=26.7
  - distributed=2026.8
  - ipykernel=7.4
  - jupyter_client=8.10
  - lightning=2.6
  - optuna=4.8
  - ray-core=2.54
  - transformers=5
  - uv=0.12
