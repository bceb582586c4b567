// With MISUSE defined, each marked line must fail to compile, with the words of its comment.
#include <weft/window.hpp>

#include <list>
#include <string>

struct bare_profile : weft::default_profile {
    static constexpr bool shared_endpoints = false;
    static constexpr bool one_sided = false;
};

void misuse([[maybe_unused]] weft::comm& world, [[maybe_unused]] weft::basic_comm<bare_profile>& bare,
            [[maybe_unused]] weft::window<int>& memory) {
#ifdef MISUSE
    // clang-format off
    std::vector<int> numbers;
    const int constant = 0;
    world.send(std::vector<bool>(), 0);                                  // error: are not contiguous
    world.send(std::list<int>(), 0);                                     // error: are not contiguous
    world.send(numbers.data(), 0);                                       // error: pass a std::span
    world.send(numbers.begin(), 0);                                      // error: pass a std::span
    world.send(std::ref(numbers), 0);                                    // error: pass a std::span
    world.send(std::vector<std::string_view>(), 0);                      // error: pass a std::span
    world.send(std::vector<std::string>(), 0);                           // error: trivial copy construction
    world.recv(constant, 0);                                             // error: cannot be const
    world.isend(std::vector<int>(), 0);                                  // error: give it a name
    weft::strided(std::vector<int>(), 1, 1, 1);                          // error: give it a name
    world.allreduce(1.0, numbers, std::plus{});                          // error: one element type
    world.allreduce(numbers, std::plus{});                               // error: call allreduce(in, out, op)
    world.allreduce(std::span(numbers), weft::max);                      // error: call allreduce(in, out, op)
    world.broadcast(weft::strided(numbers, 1, 1, 1), 0);                 // error: layouts are for point-to-point
    memory.put(1.0, 0, 0);                                               // error: the window's element type
    memory.accumulate(1, 0, 0, std::minus{});                            // error: accumulate takes
    weft::window<double>(world, 1).fetch_add(1.0, 0, 0);                 // error: 32- and 64-bit integers
    bare.post(1, 0, 0);                                                  // error: active messages are left out: the profile's `one_sided`
    weft::window<int, bare_profile>(bare, 1).flush();                    // error: windows are left out: the profile's `one_sided`
    bare.endpoint().set_thread_level(weft::thread_level::multiple);      // error: the profile's `shared_endpoints`
    // clang-format on
#endif
}
