# R and its reference packages, for `make validate`. plsformula itself is added with pip.
name: plsformula-validation
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - r-base=4.4 # The newest that r-plsvarsel is built for.
  - r-pls
  - r-lars
  - r-plsvarsel
  - r-glmnet
  - r-survival
  - rpy2>=3.6
  - pip
