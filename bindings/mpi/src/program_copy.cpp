// The wrappers link a program as a shared object that binds its own symbols first. The loader maps a file
// only once, so each copy is a file of its own, in memory.
#include "program_copy.hpp"

#include "error.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <span>
#include <system_error>

namespace weft_mpi {
namespace {

template <class Result>
Result checked(Result result, const char* call) {
    if (result == Result(-1))  // NOLINT(performance-no-int-to-ptr): MAP_FAILED
        refuse(MPI_ERR_OTHER, call, ": ", std::generic_category().message(errno));
    return result;
}

// GCC marks the statics of templates and inline functions as unique, which all copies would share.
void demote_unique_symbols(std::byte* image) {
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
    if (header.e_shnum == 0) refuse(MPI_ERR_OTHER, "its section headers have been stripped");
    for (const auto& section :
         std::span(reinterpret_cast<Elf64_Shdr*>(image + header.e_shoff), header.e_shnum)) {
        if (section.sh_type != SHT_DYNSYM) continue;
        for (Elf64_Sym& symbol : std::span(reinterpret_cast<Elf64_Sym*>(image + section.sh_offset),
                                           section.sh_size / sizeof(Elf64_Sym))) {
            if (ELF64_ST_BIND(symbol.st_info) == STB_GNU_UNIQUE)
                symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
        }
    }
}

}  // namespace

void load_program_copy() {
    constexpr std::size_t most_at_once = 1 << 30;
    const int original = checked(::open("/proc/self/exe", O_RDONLY | O_CLOEXEC), "/proc/self/exe");
    const int copy = checked(::memfd_create(program_invocation_short_name, MFD_CLOEXEC), "memfd_create");
    std::size_t size = 0;
    while (const ssize_t copied = checked(::sendfile(copy, original, nullptr, most_at_once), "sendfile"))
        size += static_cast<std::size_t>(copied);
    ::close(original);

    void* const image = checked(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, copy, 0), "mmap");
    demote_unique_symbols(static_cast<std::byte*>(image));
    ::munmap(image, size);

    // The descriptor stays open: the loader tells objects apart by this path, and a debugger opens it.
    std::string process(16, 0);
    process.resize(
        static_cast<std::size_t>(checked(::readlink("/proc/self", process.data(), 16), "/proc/self")));
    const std::string path = "/proc/" + process + "/fd/" + std::to_string(copy);
    if (::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr)
        refuse(MPI_ERR_OTHER, ::dlerror());  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace weft_mpi
