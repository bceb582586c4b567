// Rewrites the phrases of a report that name weft's calls, types and operations.
#include "reports.hpp"

#include <array>
#include <cctype>
#include <functional>
#include <map>
#include <mutex>
#include <regex>
#include <utility>

namespace weft_mpi {
namespace {

// Null where MPI has no other name for the word.
const char* name_for(const std::string& word) {
    // clang-format off
    static const auto& names = *new std::map<std::string, const char*>{
        {"barrier", "Barrier"}, {"broadcast", "Bcast"}, {"reduce", "Reduce"}, {"allreduce", "Allreduce"},
        {"reduce_scatter", "Reduce_scatter"}, {"scan", "Scan"}, {"exscan", "Exscan"},
        {"gather", "Gather"}, {"scatter", "Scatter"}, {"allgather", "Allgather"}, {"alltoall", "Alltoall"},
        {"gatherv", "Gatherv"}, {"scatterv", "Scatterv"}, {"allgatherv", "Allgatherv"},
        {"alltoallv", "Alltoallv"}, {"neighbour_alltoallv", "Neighbor_alltoallv"},
        {"short", "SHORT"}, {"int", "INT"}, {"long", "LONG"}, {"bool", "C_BOOL"},
        {"unsigned short", "UNSIGNED_SHORT"}, {"unsigned int", "UNSIGNED"},
        {"unsigned long", "UNSIGNED_LONG"}, {"float", "FLOAT"}, {"double", "DOUBLE"},
        {"long double", "LONG_DOUBLE"},
        {"plus", "SUM"}, {"multiplies", "PROD"}, {"min", "MIN"}, {"max", "MAX"},
        {"logical_and", "LAND"}, {"logical_or", "LOR"}, {"bit_and", "BAND"},
        {"bit_or", "BOR"}, {"bit_xor", "BXOR"}};
    // clang-format on
    const auto found = names.find(word);
    return found != names.end() ? found->second : nullptr;
}

struct rule {
    using rewriter = std::function<std::string(const std::smatch&)>;

    rule(const std::string& phrase, rewriter rewrite)
        : phrase(R"("[^"\n]*"|)" + phrase), rewrite(std::move(rewrite)) {}
    rule(const std::string& phrase, const char* format)
        : rule(phrase, [format](const std::smatch& found) { return found.format(format); }) {}

    // What stands in quotes is the user's name for a communicator, and stays.
    std::string apply(const std::smatch& found) const {
        return *found[0].first == '"' ? found.str() : rewrite(found);
    }

    std::regex phrase;
    rewriter rewrite;
};

// These two keep a phrase's first part, and rename its second.

std::string renamed(const std::smatch& found) {
    const char* const name = name_for(found.str(2));
    return name != nullptr ? found.str(1) + "MPI_" + name : found.str();
}

std::string renamed_nonblocking(const std::smatch& found) {
    const char* const name = name_for(found.str(2));
    return name != nullptr ? found.str(1) + "MPI_I" + static_cast<char>(std::tolower(*name)) + (name + 1)
                           : found.str();
}

std::string numbered_operation(const std::smatch& found) {
    constexpr std::array names{"PROD", "LXOR", "MINLOC", "MAXLOC"};  // as in op_number
    const std::size_t number = found[1].matched ? std::stoul(found.str(1)) : names.size();
    return number < names.size() ? std::string(" with MPI_") + names[number] : "";
}

std::string purpose_of_tag(const std::smatch& found) {
    const long tag = std::stol(found.str(1));
    if (tag == post_tag) return "MPI_Win_post" + found.str(2);
    if (tag == completion_tag) return "MPI_Win_complete" + found.str(2);
    const bool locks = found[2].matched && tag >= lock_tag && tag < lock_tag + most_window_ranks;
    return locks ? "the lock of target " + std::to_string(tag - lock_tag) : found.str();
}

std::vector<rule> make_rules() {
    return {
        {R"(^(from|to) (any rank|rank \d+): (?=deadlock|stall))", ""},
        // The binding's own broadcasts are of bytes.
        {R"(broadcast of 1 \d+-byte element from root 0)", "MPI_Comm_dup or another constructor"},
        // What a blocking call is made of, and the communicators that are weft's own.
        {R"((waits? in MPI_(?!Wait)\w+) \([^)]*\))", "$1"},
        {R"( on unnamed communicator \d+ of rank \d+)", ""},
        {R"((in MPI_Wait\w* \()(\w+))", renamed_nonblocking},
        {R"((calls |gone on to |^in )(\w+))", renamed},
        {R"(( of (?:\d+ )?)((?:unsigned )?(?:short|int|long double|long|float|double|bool))s?\b)", renamed},
        {R"( with user-defined op(?: (\d+))?)", numbered_operation},
        {R"(( with )(\w+))", renamed},
        {R"(tag (\d{10})( from any rank)?)", purpose_of_tag},
        {R"((is|are) in close\(\))", "$1 in MPI_Finalize"},
        {"a destroyed communicator", "a freed communicator"},
        {"use sendrecv, or isend", "use MPI_Sendrecv, or MPI_Isend"},
    };
}

}  // namespace

std::string in_mpi_names(std::string report) {
    static constinit std::mutex mutex;  // libstdc++ caches in the locale as it matches
    const std::scoped_lock lock(mutex);
    static const auto& rules = *new std::vector<rule>(make_rules());
    for (const rule& next : rules) {
        std::string done;
        auto rest = report.cbegin();
        for (std::sregex_iterator each(rest, report.cend(), next.phrase), end; each != end; ++each)
            done.append(std::exchange(rest, (*each)[0].second), (*each)[0].first).append(next.apply(*each));
        report = done.append(rest, report.cend());
    }
    return report;
}

}  // namespace weft_mpi
