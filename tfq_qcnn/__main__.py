"""`python -m tfq_qcnn`."""

from tfq_qcnn.cli import main

main()
