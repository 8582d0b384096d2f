/* A test double for a CUPTI that has not been released. */
int cuptiGetVersion(unsigned *version) { return *version = 990102, 0; }
