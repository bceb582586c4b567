/* detail/membership/: one epoch's Paxos, with the quorums of view.hpp and the rule for decisions of node.hpp. Any
 * member may die at any step, and may be silent for any time; leaders know of each death at once. The
 * questions and decisions of a dead leader may still arrive. No two living members may hold different decisions.
 * With BROKEN, the dead do not count towards a majority. Two more faults show only with -DN=4, which takes 15 s:
 * with FORGETFUL a member adopts any decision, and with UNRANKED all the living are a quorum in any ballot. */
#ifndef N
#define N 3
#endif
#ifndef BALLOTS
#define BALLOTS 2
#endif
#define ALL ((1 << N) - 1)
#define HAS(set, i) (((set) >> (i) & 1) != 0)
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))

#ifdef BROKEN
#define QUORUM (2 * COUNT(heard) + (heard & 1) > N - COUNT(dead & ~heard))
#elif defined UNRANKED
#define QUORUM ((heard | dead) == ALL || 2 * COUNT(heard) + (heard & 1) > N)
#else
#define QUORUM ((heard | dead) == ALL && N - COUNT(heard) <= deaths[ballot] || 2 * COUNT(heard) + (heard & 1) > N)
#endif

#ifdef FORGETFUL
#define OVERRULED false
#else
#define OVERRULED (accepted[i] > ballot && value[accepted[i]] != value[ballot])
#endif

byte dead;
byte promised[N], accepted[N]; /* ballots, from 1 */
byte holds[N];                 /* the ballot of its decision */
byte value[BALLOTS + 1];       /* proposed in each ballot; a value is the ballot in which it was first */
byte deaths[BALLOTS + 3] = N;  /* when each ballot began */
byte announced;                /* a set of ballots */

#define AGREE(i, j) (HAS(dead, i) || HAS(dead, j) || holds[i] == 0 || holds[j] == 0 || value[holds[i]] == value[holds[j]])
#define TAKES_PART(i) (!HAS(dead, i) && holds[i] == 0)

/* What no step reads any more would only multiply the states. */
inline retire(i) { promised[i] = 0; accepted[i] = 0 }

inline choose(i) { if :: i = 0 :: i = 1 :: i = 2 :: i = N - 1 fi }

/* Each step stands for a message that arrives, whether or not its answer does. */
proctype leader(byte ballot) {
    byte heard, latest, i;
end_unborn: /* Ballots rank first by the deaths that they know of. One that knows of fewer is one that began sooner. */
    atomic { COUNT(dead) <= deaths[ballot + 1] && COUNT(dead) <= deaths[ballot + 2] -> deaths[ballot] = COUNT(dead) };
end:
    do
    :: atomic {
        choose(i);
        if
        :: TAKES_PART(i) && ballot >= promised[i] ->
            promised[i] = ballot;
            if :: value[ballot] != 0 -> accepted[i] = ballot :: else fi;
            if
            :: !HAS(announced, ballot) ->
               heard = heard | 1 << i;
               if :: value[ballot] == 0 && accepted[i] > latest -> latest = accepted[i] :: else fi
            :: skip
            fi
        :: else
        fi;
        i = 0
       }
    :: atomic {
        QUORUM && !HAS(announced, ballot) ->
        if
        :: value[ballot] == 0 -> value[ballot] = (latest == 0 -> ballot : value[latest])
        :: else -> announced = announced | 1 << ballot
        fi;
        heard = 0; latest = 0
       }
    od
}

init {
    byte i, ballot;
    atomic { for (ballot : 1 .. BALLOTS) { run leader(ballot) }; ballot = 0 };
    do
    :: atomic { choose(i); dead = dead | 1 << i; holds[i] = 0; retire(i); i = 0 }
    :: atomic {
        choose(i);
        select(ballot : 1 .. BALLOTS);
        if
        :: TAKES_PART(i) && HAS(announced, ballot) && !OVERRULED -> holds[i] = ballot; retire(i)
        :: else
        fi;
        assert(AGREE(i, 0) && AGREE(i, 1) && AGREE(i, 2) && AGREE(i, N - 1));
        i = 0; ballot = 0
       }
    od
}
