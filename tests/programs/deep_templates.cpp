// A busy function whose symbol has 30 templates around a lambda of a function with a fold expression.
template <class T> struct Box {};
template <int N, class T> struct Nested { using type = Box<typename Nested<N - 1, T>::type>; };
template <class T> struct Nested<0, T> { using type = T; };

template <class T> __attribute__((noipa)) void busy(T) {
    for (volatile long round = 0; round < 1000000000; round = round + 1) {}
}

template <class... T> auto sum(T... terms) -> decltype((terms + ...)) {
    auto lambda = [] {};
    busy(typename Nested<30, decltype(lambda)>::type{});
    return (terms + ...);
}

int main() { return sum(1, -1); }
