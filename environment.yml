name: spikecore
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - numpy>=2.0
  - scipy>=1.13
  - archspec>=0.2.4
  - filelock>=3.13
  - joblib>=1.5
  - jupyter
  - jupyter_client>=8.10
  - latex2mathml>=3.77
  - matplotlib-base>=3.10
  - nbval>=0.11
  - pandas>=2.2
  - papermill>=2.6
  - pooch>=1.8
  - psutil>=5.9
  - pymatreader>=1.0
  - pyyaml>=6
  - tabulate>=0.9
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - pip
  - pip:
      - --editable .[bundle]
