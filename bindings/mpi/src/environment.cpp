// What a program may ask about the library and the machine; memory; the clock.
#include "lifetime.hpp"

#include <sys/utsname.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace weft_mpi {
namespace {

void get_version(int& version, int& subversion) {
    version = MPI_VERSION;
    subversion = MPI_SUBVERSION;
}

void get_abi_version(int& major, int& minor) {
    major = MPI_ABI_VERSION;
    minor = MPI_ABI_SUBVERSION;
}

void get_library_version(out::text text, int& length) {
    length = text.set("weft " WEFT_VERSION, MPI_MAX_LIBRARY_VERSION_STRING);
}

void get_abi_info(MPI_Info& made) {
    info sizes;
    sizes.set("mpi_aint_size", std::to_string(sizeof(MPI_Aint)));
    sizes.set("mpi_count_size", std::to_string(sizeof(MPI_Count)));
    sizes.set("mpi_offset_size", std::to_string(sizeof(MPI_Offset)));
    made = sizes.publish_copy();
}

utsname this_system() noexcept {
    utsname system{};
    uname(&system);
    return system;
}

void get_processor_name(out::text name, int& length) {
    length = name.set(this_system().nodename, MPI_MAX_PROCESSOR_NAME);
}

// A value that is empty or too long is left out.
void set_known(info& environment, std::string_view key, std::string_view value) {
    if (!value.empty() && value.size() < MPI_MAX_INFO_VAL) environment.set(key, value);
}

// What is known before MPI_Init.
info& describe_process(info& environment) {
    std::ifstream words("/proc/self/cmdline");
    std::string command, arguments;
    std::getline(words, command, '\0');
    for (std::string each; std::getline(words, each, '\0');)
        arguments += (arguments.empty() ? "" : " ") + each;
    std::error_code ignored;
    set_known(environment, "command", command);
    set_known(environment, "argv", arguments);
    set_known(environment, "host", this_system().nodename);
    set_known(environment, "arch", this_system().machine);
    set_known(environment, "wdir", std::filesystem::current_path(ignored).native());
    set_known(environment, "mpi_memory_alloc_kinds", "mpi,system");
    return environment;
}

void get_hardware_info(MPI_Info& made) { made = info().publish_copy(); }

void create_environment_info(int /*argc*/, char** /*argv*/, MPI_Info& made) {
    info environment;
    made = describe_process(environment).publish_copy();
}

void allocate(MPI_Aint size, const info* hints, out::pointer address) {
    if (size < 0) refuse(MPI_ERR_SIZE, "the size ", size, " is negative");
    constexpr std::size_t cache_line = 64;
    const std::optional wanted = hints != nullptr ? hints->get("mpi_minimum_memory_alignment") : std::nullopt;
    const std::size_t alignment =
        std::max(cache_line, wanted ? std::strtoul(wanted->c_str(), nullptr, 10) : 0);
    void* memory = nullptr;
    if (posix_memalign(&memory, alignment, static_cast<std::size_t>(size)) != 0)
        refuse(MPI_ERR_NO_MEM, "there is no room for ", size, " bytes at a multiple of ", alignment);
    address.set(memory);
}

void deallocate(void* address) { std::free(address); }

}  // namespace

info* info::predefined(handle_bits bits) {
    if (bits != bits_of(MPI_INFO_ENV)) return nullptr;
    static info& environment = describe_process(*new info(MPI_INFO_ENV));
    return &environment;
}

void describe_environment(const rank_state& rank) {
    const char* const level = rank.thread_level == MPI_THREAD_SINGLE       ? "MPI_THREAD_SINGLE"
                              : rank.thread_level == MPI_THREAD_FUNNELED   ? "MPI_THREAD_FUNNELED"
                              : rank.thread_level == MPI_THREAD_SERIALIZED ? "MPI_THREAD_SERIALIZED"
                                                                           : "MPI_THREAD_MULTIPLE";
    info& environment = require<info>(MPI_INFO_ENV);
    environment.set("maxprocs", std::to_string(rank.world.size()));
    environment.set("thread_level", level);
}

const int& application_number() {
    static const int number = [] {
        const weft::bootstrap job = weft::bootstrap::detect();
        return job.program ? job.program() : 0;
    }();
    return number;
}

WEFT_MPI_ENTRY(Get_version, 2, get_version);
WEFT_MPI_ENTRY(Get_library_version, 2, get_library_version);
WEFT_MPI_ENTRY(Abi_get_version, 2, get_abi_version);
WEFT_MPI_ENTRY(Abi_get_info, 1, get_abi_info);
WEFT_MPI_ENTRY(Get_processor_name, 2, get_processor_name);
WEFT_MPI_ENTRY(Get_hw_resource_info, 1, get_hardware_info);
WEFT_MPI_ENTRY(Info_create_env, 3, create_environment_info);
WEFT_MPI_ENTRY(Alloc_mem, 3, allocate);
WEFT_MPI_ENTRY(Free_mem, 1, deallocate);

}  // namespace weft_mpi

using seconds = std::chrono::duration<double>;

double PMPI_Wtime() { return seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }
double PMPI_Wtick() { return seconds(std::chrono::steady_clock::duration(1)).count(); }
int PMPI_Pcontrol(int /*level*/, ...) { return MPI_SUCCESS; }  // it is there for profilers to take over

WEFT_MPI_ALIAS(MPI_Wtime);
WEFT_MPI_ALIAS(MPI_Wtick);
WEFT_MPI_ALIAS(MPI_Pcontrol);
