// A process's UCX context, configured as weft needs it, and the memory that it can share.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/base/spare_memory.hpp>
#include <weft/detail/transport/link.hpp>
#include <weft/detail/transport/ucx/segment_pin.hpp>

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <ucp/api/ucp.h>

#include <cstdio>
#include <cstdlib>
#include <tuple>

namespace weft::detail::ucx {

inline void check(ucs_status_t status, const char* call) {
    if (status == UCS_OK) return;
    if (status == UCS_ERR_NO_MEMORY || status == UCS_ERR_SHMEM_SEGMENT) {
        raise(errc::limit_exceeded, call, " found no memory (", ucs_status_string(status),
              "): enlarge /dev/shm and kernel.shmall, or set UCX_TLS=tcp,self");
    }
    raise(errc::transport_failed, call, " failed: ", ucs_status_string(status));
}

// Of the library that was loaded, which need not be that of the headers.
inline bool is_at_least(unsigned major, unsigned minor, unsigned patch = 0) noexcept {
    std::array<unsigned, 3> version{};
    ucp_get_version(version.data(), &version[1], &version[2]);
    return version >= std::array{major, minor, patch};
}

// Whether UCX probes idle connections. Over shared memory, that is how a dead peer is noticed.
enum class keepalive : bool { off, on };

class context {
public:
    // `peers` is an estimate for one worker. With many, UCX takes transports that need no queue pair for
    // each.
    [[gnu::cold]] context(keepalive wanted, int workers, std::size_t peers)
        : probes(wanted), workers_(static_cast<std::size_t>(workers)), peers_(peers) {
        require_spare_descriptors();
        require_spare_memory(default_stack_size() + first_buffers, "UCX's thread");
        handle_ = start({true, true});
        found_ = available();
        // Up to 1.20.0, each worker warns of settings for a transport that is not there.
        if (!is_at_least(1, 20, 1) && !(found_.shared_memory && found_.tcp)) handle_ = start(found_);
    }
    context(context&&) = delete;
    ~context() {
        if (abandoned_) std::ignore = handle_.release();
    }

    ucp_context_h get() const noexcept { return handle_.get(); }

    // Whether a device may move data while nobody calls UCX.
    bool offloads() const noexcept { return found_.devices; }

    // Whether tcp is the only way to a peer.
    bool only_tcp(bool same_host) const noexcept {
        return !found_.devices && !(same_host && found_.shared_memory);
    }

    // Before a new worker or connection. UCX may crash if it runs out, and all workers may connect at once.
    void require_spare_resources() const {
        require_spare_descriptors();
        require_spare_memory(workers_ * first_buffers, "UCX's buffers");
    }

    // One of its workers will never be destroyed, so it must not be either.
    void abandon() const noexcept { abandoned_ = true; }

    const keepalive probes;

private:
    using handle = owned<ucp_context_h, ucp_cleanup>;

    static constexpr std::size_t first_buffers = 2 << 20;  // of a worker over tcp

    struct transports {
        bool shared_memory = false;
        bool tcp = false;
        bool devices = false;
    };

    static bool has_prefixes() noexcept { return is_at_least(1, 17); }

    static std::size_t default_stack_size() noexcept {
        pthread_attr_t defaults;
        std::size_t bytes = 0;
        ::pthread_attr_init(&defaults);
        ::pthread_attr_getstacksize(&defaults, &bytes);
        ::pthread_attr_destroy(&defaults);
        return bytes;
    }

    // Whether its peers may open /proc/<pid>/fd, which takes the right to trace this process.
    static bool shows_descriptors() noexcept {
        constexpr ino_t initial_user_namespace = 0xefff'fffd;
        struct stat own {};
        return ::prctl(PR_GET_DUMPABLE) == 1 &&
               (::stat("/proc/self/ns/user", &own) != 0 || own.st_ino == initial_user_namespace);
    }

    // A default only: whatever the user has set in the environment, under any of its names, stands.
    [[gnu::cold]] static void suggest(ucp_config_t* config, const std::string& key, const char* value,
                                      std::initializer_list<const char*> variables) {
        for (const char* variable : variables)
            if (std::getenv(variable) != nullptr) return;  // NOLINT(concurrency-mt-unsafe)
        check(ucp_config_modify(config, key.c_str(), value), "ucp_config_modify");
    }

    [[gnu::cold]] handle start(transports present) const {
        ucp_config_t* read = nullptr;
        check(ucp_config_read(nullptr, nullptr, &read), "ucp_config_read");
        const owned<ucp_config_t*, ucp_config_release> config(read);

        suggest(read, "KEEPALIVE_INTERVAL", probes == keepalive::on ? "1s" : "inf",
                {"UCX_KEEPALIVE_INTERVAL"});
        if (present.shared_memory) {
            // Without it, asking for errors to be reported silently replaces shared memory with tcp.
            suggest(read, "MM_ERROR_HANDLING", "y",
                    {"UCX_MM_ERROR_HANDLING", "UCX_POSIX_ERROR_HANDLING", "UCX_SYSV_ERROR_HANDLING"});
            // Busy channels move to rings, so a worker needs 0.8 MB of shared memory and not 4.2.
            suggest(read, "MM_FIFO_SIZE", "64",
                    {"UCX_MM_FIFO_SIZE", "UCX_POSIX_FIFO_SIZE", "UCX_SYSV_FIFO_SIZE"});
            suggest(read, "MM_RX_BUFS_GROW", "96",
                    {"UCX_MM_RX_BUFS_GROW", "UCX_POSIX_RX_BUFS_GROW", "UCX_SYSV_RX_BUFS_GROW"});
            // Only where it must be, since a killed process leaves named segments in /dev/shm.
            if (!shows_descriptors())
                suggest(read, has_prefixes() ? "POSIX_USE_PROC_LINK" : "USE_PROC_LINK", "n",
                        {"UCX_POSIX_USE_PROC_LINK"});
        }
        if (present.tcp) {
            // With the default of 8 KiB, 1 MiB takes several times as long. The two must fit each other.
            // The odd KiB is for headers, so that a power of two leaves no stub to send.
            const std::string prefix = has_prefixes() ? "TCP_" : "";
            for (const char* key : {"TX_SEG_SIZE", "RX_SEG_SIZE"})
                suggest(read, prefix + key, "257k", {"UCX_TCP_TX_SEG_SIZE", "UCX_TCP_RX_SEG_SIZE"});
            // Buffers of that size would come 6 MiB at a time, and only half-sent packets keep one.
            suggest(read, prefix + "TX_BUFS_GROW", "2", {"UCX_TCP_TX_BUFS_GROW"});
            suggest(read, prefix + "RX_BUFS_GROW", "2", {"UCX_TCP_RX_BUFS_GROW"});
            // If a peer dies during a blocking connect, UCX destroys the connection and goes on using it.
            suggest(read, prefix + "CONN_NB", "y", {"UCX_TCP_CONN_NB"});
        }

        ucp_params_t parameters{};
        parameters.field_mask =
            UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
        // TAG is unused, but only with it does UCX insist on a message lane that can wake a sleeper.
        parameters.features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP | UCP_FEATURE_TAG;
        parameters.mt_workers_shared = 1;
        parameters.estimated_num_eps = peers_;
        ucp_context_h made = nullptr;
        check(ucp_init(&parameters, read, &made), "ucp_init");
        return handle(made);
    }

    // UCP has no query for this but its printed report.
    [[gnu::cold]] transports available() const {
        std::array<char, 1 << 16> report{};
        if (const owned<FILE*, std::fclose> stream(::fmemopen(report.data(), report.size() - 1, "w")); stream)
            ucp_context_print_info(get(), stream.get());
        const auto count = [all = std::string_view(report.data())](std::string_view words) {
            int found = 0;
            for (auto at = all.find(words); at != all.npos; at = all.find(words, at + 1)) ++found;
            return found;
        };
        const int memory = count(" sysv/") + count(" posix/");
        const int tcp = count(" tcp/");
        return {memory > 0, tcp > 0, count(" resource ") > memory + tcp + count(" self/") + count(" cma/")};
    }

    const std::size_t workers_;
    const std::size_t peers_;
    handle handle_;
    transports found_;
    mutable std::atomic<bool> abandoned_{false};
};

// Only memory that UCX allocated itself can be mapped by another process.
template <class Unused>
class allocation final : public exposed_memory {
public:
    // Null if there is no memory.
    [[gnu::cold]] static std::unique_ptr<exposed_memory> make(std::shared_ptr<const context> owner,
                                                              std::size_t size) {
        ucp_mem_map_params_t parameters{};
        parameters.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS;
        parameters.length = size;
        parameters.flags = UCP_MEM_MAP_ALLOCATE;
        auto made = std::make_unique<allocation>(std::move(owner));
        if (ucp_mem_map(made->context_->get(), &parameters, &made->handle_) != UCS_OK) return nullptr;
        made->describe(size);
        return made;
    }

    explicit allocation(std::shared_ptr<const context> owner) noexcept : context_(std::move(owner)) {}
    allocation(allocation&&) = delete;
    ~allocation() override {
        if (handle_ != nullptr) ucp_mem_unmap(context_->get(), handle_);
    }

private:
    // The key is the address, a segment to pin, then what UCX packs.
    [[gnu::cold]] void describe(std::size_t size) {
        ucp_mem_attr_t attributes{};
        attributes.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
        check(ucp_mem_query(handle_, &attributes), "ucp_mem_query");
        bytes = {static_cast<std::byte*>(attributes.address), size};

        void* packed = nullptr;
        std::size_t length = 0;
        check(ucp_rkey_pack(context_->get(), handle_, &packed, &length), "ucp_rkey_pack");
        const owned<void*, ucp_rkey_buffer_release> buffer(packed);
        wire_writer writer;
        writer.value(reinterpret_cast<std::uint64_t>(attributes.address));
        const byte_view own(static_cast<const std::byte*>(packed), length);
        writer.value(is_at_least(1, 19) ? segment_name{} : segment_name::find(own, attributes.address))
            .rest(own);
        key.assign(writer.view().begin(), writer.view().end());
    }

    std::shared_ptr<const context> context_;
    ucp_mem_h handle_ = nullptr;
};

}  // namespace weft::detail::ucx
