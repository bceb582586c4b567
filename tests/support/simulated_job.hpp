// A job whose processes are threads of this one, on links that pass packets through memory.
//
// It runs the code for other processes where ThreadSanitizer can see both sides, and at sizes that real
// processes would not reach here.
#pragma once

#include <weft/core.hpp>

#include <functional>
#include <vector>

namespace test {

enum class hosts { one, one_each };  // on one host, busy channels move to rings and windows are mapped

struct simulated_process {
    weft::bootstrap others;
    weft::detail::link_factory make_links;
    int count;
};

// Runs `body` on a thread for each count, and rethrows the first exception.
void simulate_job(const std::vector<int>& counts, hosts placed,
                  const std::function<void(const simulated_process&)>& body);

// The set of a simulated process.
template <weft::profile Profile = weft::default_profile>
weft::basic_endpoint_set<Profile> make_set(const simulated_process& own, const weft::options& settings = {}) {
    weft::detail::profile_data profile = weft::detail::profile_data_of<Profile>;
    profile.make_links = own.make_links;
    return {profile, own.others, own.count, settings};
}

}  // namespace test
