#pragma once

// Its static is a GNU unique symbol, of which the loader keeps one for the whole process.
inline int& inline_count() {
    static int count;
    return count;
}

extern "C" int core_next();
extern "C" void core_throw();
