// The EP kernel of the NAS Parallel Benchmarks, class S: Gaussian pairs by Marsaglia's polar method.
//   nas_ep [endpoints in this process]
#include <weft/core.hpp>

#include <cmath>
#include <cstdio>
#include <string>

namespace {

constexpr std::uint64_t pairs = 1 << 24;

// x = 5^13 x mod 2^46. A rank jumps to its part of the one sequence by squaring.
class generator {
public:
    explicit generator(std::uint64_t skipped) {
        for (std::uint64_t factor = multiplier; skipped > 0; skipped /= 2, factor *= factor) {
            if (skipped % 2 == 1) state_ *= factor;
        }
    }

    // Uniform in (-1, 1).
    double next() {
        state_ = state_ * multiplier % modulus;
        return 2 * double(state_) / double(modulus) - 1;
    }

private:
    static constexpr std::uint64_t multiplier = 1'220'703'125;
    static constexpr std::uint64_t modulus = std::uint64_t{1} << 46;
    std::uint64_t state_ = 271'828'183;
};

struct tally {
    double x = 0;
    double y = 0;
    long accepted = 0;

    tally operator+(const tally& other) const {
        return {x + other.x, y + other.y, accepted + other.accepted};
    }
};

tally draw(std::uint64_t first, std::uint64_t last) {
    generator random(2 * first);
    tally sum;
    for (std::uint64_t pair = first; pair < last; ++pair) {
        const double x = random.next();
        const double y = random.next();
        if (const double square = x * x + y * y; square <= 1) {
            const double scale = std::sqrt(-2 * std::log(square) / square);
            sum = sum + tally{x * scale, y * scale, 1};
        }
    }
    return sum;
}

}  // namespace

int main(int argc, char** argv) {
    weft::endpoint_set endpoints(argc > 1 ? std::stoi(argv[1]) : 4);
    endpoints.run([](weft::agent& me) {
        weft::comm& world = me.world();
        const auto start_of = [&](int rank) { return pairs * rank / world.size(); };
        const tally sum =
            world.allreduce(draw(start_of(world.rank()), start_of(world.rank() + 1)), std::plus{});

        if (world.rank() == 0) std::printf("nas_ep: %ld pairs, sums %.9e %.9e\n", sum.accepted, sum.x, sum.y);
        const auto near = [](double got, double published) { return std::abs(got / published - 1) <= 1e-8; };
        if (sum.accepted != 13'176'389 || !near(sum.x, -3.247834652034740e3) ||
            !near(sum.y, -6.958407078382297e3)) {
            throw std::runtime_error("these are not the published results");
        }
    });
}
