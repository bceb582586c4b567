// How a call on a file has gone at one rank, in a form that a reduction brings to all of them.
#pragma once

#include <weft/error.hpp>

#include <array>
#include <cstdint>
#include <string>

namespace weft::detail {

enum class file_call_kind : std::uint32_t { open, write, read, append, resize, sync, commit };

inline const char* name_of(file_call_kind kind) noexcept {
    constexpr std::array names{"file", "write_all", "read_all", "append_all", "resize", "sync", "commit"};
    return names[static_cast<std::size_t>(kind)];
}

// Throws errc::io_failed, with the system's words for `number`.
[[noreturn, gnu::cold, gnu::noinline]] inline void fail_io(int number,
                                                           std::initializer_list<text_part> what) {
    throw error(errc::io_failed, join({join(what), ": ", std::generic_category().message(number)}), number);
}

struct file_outcome {
    bool failed() const noexcept { return code != errc{}; }

    // The first failure stands.
    [[gnu::cold]] void fail(int at, const cause& why) noexcept {
        if (failed()) return;
        rank = at, code = why.code, system = why.system;
        const std::string_view whole = why.text;
        whole.substr(whole.starts_with("weft: ") ? 6 : 0).copy(words.data(), words.size() - 1);
    }

    // Runs `action`, and keeps what it throws.
    void attempt(const auto& action) {
        try {
            action();
        } catch (...) {
            fail(rank, cause_of(std::current_exception()));
        }
    }

    void check(const char* call, const std::string& path) const {
        if (!failed()) return;
        const std::string_view printable = path.c_str();  // up to any null character
        throw error(code, text("weft: ", call, " of \"", printable, "\" on rank ", rank, ": ", words.data()),
                    system);
    }

    int rank = 0;
    file_call_kind kind{};
    std::uint64_t arguments = 0;  // a digest of those that all ranks must agree on
    errc code{};
    int system = 0;
    std::array<char, 168> words{};
};

// The reduction. A lower rank's failure stands, and calls that differ are one.
struct merge_outcomes {
    file_outcome operator()(file_outcome lower, const file_outcome& higher) const {
        if (lower.failed()) return lower;
        if (higher.failed()) return higher;
        if (lower.kind != higher.kind || lower.arguments != higher.arguments)
            lower.fail(higher.rank, {errc::mismatch, difference(lower, higher)});
        return lower;
    }

    [[gnu::cold]] static std::string difference(const file_outcome& lower, const file_outcome& higher) {
        if (lower.kind != higher.kind)
            return text("it calls ", name_of(higher.kind), ", and rank ", lower.rank, " ",
                        name_of(lower.kind));
        return text("it passes another ", lower.kind == file_call_kind::open ? "path or mode" : "size",
                    " than rank ", lower.rank);
    }
};

}  // namespace weft::detail
