// A rank's own std::cin, cout, cerr and clog, with their formats, on its C streams. Only weft-mpicxx links
// it.
#include "copy.hpp"

#include <ext/stdio_sync_filebuf.h>
#include <istream>
#include <ostream>

namespace weft_mpi {

template <class T>
struct room_for {
    alignas(T) std::array<std::byte, sizeof(T)> bytes;

    T& make(auto argument) { return *::new (bytes.data()) T(argument); }
    T& get() noexcept { return *std::launder(reinterpret_cast<T*>(bytes.data())); }
};

// They take the place of libstdc++'s objects. It constructs those of the first copy, as it would in any
// program.
[[gnu::weak]] room_for<std::istream> input asm("_ZSt3cin");
[[gnu::weak]] room_for<std::ostream> output asm("_ZSt4cout");
[[gnu::weak]] room_for<std::ostream> errors asm("_ZSt4cerr");
[[gnu::weak]] room_for<std::ostream> log asm("_ZSt4clog");

namespace {

// It follows the constructor that opens the C streams.
[[gnu::constructor(102)]] void open_iostreams() {
    static constinit std::array<room_for<__gnu_cxx::stdio_sync_filebuf<char>>, 3> buffers{};
    if (role() == program_role::whole_process) return;
    static const std::ios_base::Init library_streams;
    if (role() == program_role::further_rank) {
        output.make(&buffers[0].make(stdout));
        errors.make(&buffers[1].make(stderr)).tie(&output.get());
        log.make(errors.get().rdbuf());
        input.make(&buffers[2].make(stdin)).tie(&output.get());
    }
    errors.get().unsetf(std::ios_base::unitbuf);  // which would write each part of a line
}

}  // namespace
}  // namespace weft_mpi

// Where ranks are threads, it would replace the first rank's buffers under it, with some that ignore lines.
[[gnu::weak]] bool std::ios_base::sync_with_stdio(bool synchronized) {
    if (weft_mpi::role() != weft_mpi::program_role::whole_process) return true;
    const auto replaced = ::dlsym(RTLD_NEXT, "_ZNSt8ios_base15sync_with_stdioEb");
    return replaced == nullptr || reinterpret_cast<bool (*)(bool)>(replaced)(synchronized);
}
