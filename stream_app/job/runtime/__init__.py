"""Everything that bends Faust and aiokafka. The rest of the job sees only `job/ports.py`."""
