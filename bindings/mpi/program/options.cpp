// A rank's own getopt(), of which the C library has no reentrant form. It behaves as glibc's does.
#include "copy.hpp"

#include <getopt.h>

#include <algorithm>
#include <cstring>

extern "C" {
[[gnu::weak]] char* optarg = nullptr;
[[gnu::weak]] int optind = 1;
[[gnu::weak]] int opterr = 1;
[[gnu::weak]] int optopt = '?';
}

namespace {

enum class dialect { gnu, posix, long_only };

// What becomes of an argument that is no option.
enum class operands { moved_to_the_end, end_the_options, returned_in_order };

// What lasts from one call to the next, besides optind.
struct scan_state {
    bool started = false;
    operands order{};
    char* rest = nullptr;                      // of a group of short options
    int first_skipped = 1, after_skipped = 1;  // operands that it has passed, and has yet to move
    int refused = 0;                           // for optopt
};

constinit scan_state scan;

// One call.
class scanner {
public:
    scanner(int count, char* const* arguments, const char* shorts, dialect kind,
            const option* longs = nullptr, int* found_index = nullptr) noexcept
        : count_(count),
          arguments_(const_cast<char**>(arguments)),
          shorts_(shorts),
          longs_(longs),
          found_index_(found_index),
          kind_(kind) {}

    int next() noexcept {
        optarg = nullptr;
        if (count_ < 1) return -1;
        if (optind == 0 || !scan.started) restart();
        if (*shorts_ == '-' || *shorts_ == '+') ++shorts_;
        const int found = scan.rest != nullptr && *scan.rest != 0 ? short_option() : next_argument();
        optopt = scan.refused;
        return found;
    }

private:
    static constexpr int not_long = -2;

    static bool is_operand(const char* argument) noexcept { return argument[0] != '-' || argument[1] == 0; }

    void restart() const noexcept {
        const bool asked = std::getenv("POSIXLY_CORRECT") != nullptr;  // NOLINT(concurrency-mt-unsafe)
        const bool strict = asked || *shorts_ == '+' || kind_ == dialect::posix;
        const operands order = *shorts_ == '-' ? operands::returned_in_order
                               : strict        ? operands::end_the_options
                                               : operands::moved_to_the_end;
        optind = std::max(optind, 1);
        scan = {true, order, nullptr, optind, optind, scan.refused};
    }

    // Moves the operands that it has passed behind the options that it has read since.
    void gather_skipped() const noexcept {
        std::rotate(arguments_ + scan.first_skipped, arguments_ + scan.after_skipped, arguments_ + optind);
        scan.first_skipped += optind - scan.after_skipped;
        scan.after_skipped = optind;
    }

    int next_argument() noexcept {
        // The program may have set optind back.
        scan.first_skipped = std::min(scan.first_skipped, optind);
        scan.after_skipped = std::min(scan.after_skipped, optind);
        if (scan.order == operands::moved_to_the_end) {
            gather_skipped();
            while (optind < count_ && is_operand(arguments_[optind])) ++optind;
            scan.after_skipped = optind;
        }
        if (optind < count_ && std::strcmp(arguments_[optind], "--") == 0) {
            ++optind;
            gather_skipped();
            optind = scan.after_skipped = count_;
        }
        if (optind >= count_) {
            if (scan.first_skipped != scan.after_skipped) optind = scan.first_skipped;
            return -1;
        }
        char* const argument = arguments_[optind];
        if (is_operand(argument))
            return scan.order == operands::end_the_options ? -1 : (optarg = arguments_[optind++], 1);
        if (longs_ != nullptr && argument[1] == '-') return long_option(argument + 2, "--");
        if (kind_ == dialect::long_only && (argument[2] != 0 || !is_short(argument[1])))
            if (const int found = long_option(argument + 1, "-"); found != not_long) return found;
        scan.rest = argument + 1;
        return short_option();
    }

    bool is_short(char letter) const noexcept { return std::strchr(shorts_, letter) != nullptr; }

    int short_option() noexcept {
        const char letter = *scan.rest++;
        const char* const known = letter != ':' && letter != ';' ? std::strchr(shorts_, letter) : nullptr;
        if (*scan.rest == 0) ++optind;
        if (known == nullptr) return refuse('?', letter, "%s: invalid option -- '%c'\n", letter);
        const bool introduces_long = letter == 'W' && known[1] == ';' && longs_ != nullptr;
        if (known[1] != ':' && !introduces_long) return letter;

        char* value = *scan.rest != 0 ? scan.rest : nullptr;
        scan.rest = nullptr;
        if (value == nullptr && !introduces_long && known[2] == ':') return letter;
        if (value == nullptr && optind >= count_)
            return refuse(lacking(), letter, "%s: option requires an argument -- '%c'\n", letter);
        if (value == nullptr) value = arguments_[optind];
        if (introduces_long) return kind_ = dialect::gnu, long_option(value, "-W ");
        optarg = value;
        ++optind;
        return letter;
    }

    // The option of that name, or else the first that starts with it.
    const option* find(const char* name, std::size_t length, bool& ambiguous) const noexcept {
        const option* found = nullptr;
        for (const option* each = longs_; each->name != nullptr; ++each) {
            if (std::strncmp(each->name, name, length) != 0) continue;
            if (each->name[length] == 0) return ambiguous = false, each;
            if (found == nullptr) {
                found = each;
            } else if (kind_ == dialect::long_only || found->has_arg != each->has_arg ||
                       found->flag != each->flag || found->val != each->val) {
                ambiguous = true;
            }
        }
        return found;
    }

    int long_option(char* name, const char* dashes) noexcept {
        const std::size_t length = std::strcspn(name, "=");
        bool ambiguous = false;
        const option* const found = find(name, length, ambiguous);
        if (found == nullptr && dashes[1] == 0 && is_short(*name)) return not_long;
        scan.rest = nullptr;
        ++optind;
        if (ambiguous) return refuse('?', 0, "%s: option '%s%s' is ambiguous\n", dashes, name);
        if (found == nullptr) return refuse('?', 0, "%s: unrecognized option '%s%s'\n", dashes, name);
        if (name[length] == '=') {
            if (found->has_arg == no_argument)
                return refuse('?', found->val, "%s: option '%s%s' doesn't allow an argument\n", dashes,
                              found->name);
            optarg = name + length + 1;
        } else if (found->has_arg == required_argument) {
            if (optind >= count_)
                return refuse(lacking(), found->val, "%s: option '%s%s' requires an argument\n", dashes,
                              found->name);
            optarg = arguments_[optind++];
        }
        if (found_index_ != nullptr) *found_index_ = static_cast<int>(found - longs_);
        return found->flag != nullptr ? (*found->flag = found->val, 0) : found->val;
    }

    int lacking() const noexcept { return *shorts_ == ':' ? ':' : '?'; }

    int refuse(int result, int refused, const char* format, auto... parts) const noexcept {
        if (opterr != 0 && *shorts_ != ':') std::fprintf(stderr, format, arguments_[0], parts...);
        scan.refused = refused;
        return result;
    }

    int count_;
    char** arguments_;
    const char* shorts_;
    const option* longs_;
    int* found_index_;
    dialect kind_;
};

}  // namespace

WEFT_MPI_REPLACEMENT int getopt(int count, char* const* arguments, const char* shorts) noexcept {
    return scanner(count, arguments, shorts, dialect::gnu).next();
}

WEFT_MPI_REPLACEMENT int __posix_getopt(int count, char* const* arguments, const char* shorts) noexcept {
    return scanner(count, arguments, shorts, dialect::posix).next();
}

WEFT_MPI_REPLACEMENT int getopt_long(int count, char* const* arguments, const char* shorts,
                                     const option* longs, int* index) noexcept {
    return scanner(count, arguments, shorts, dialect::gnu, longs, index).next();
}

WEFT_MPI_REPLACEMENT int getopt_long_only(int count, char* const* arguments, const char* shorts,
                                          const option* longs, int* index) noexcept {
    return scanner(count, arguments, shorts, longs != nullptr ? dialect::long_only : dialect::gnu, longs,
                   index)
        .next();
}
