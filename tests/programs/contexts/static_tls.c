// Takes static TLS in each copy, as libgomp does.
static __thread __attribute__((tls_model("initial-exec"))) char room[256];

char* get(void) { return room; }
