/* detail/progress/sleeper.hpp: a waker whose store may stay in its buffer past its load of the wait queue's flag,
 * against a sleeper. The sleeper must get every piece of work. It looks again after ever longer sleeps, and so at
 * some time after that buffer has drained. With BROKEN, it looks only once more. */
#define PIECES 3

mtype = { awake, announced, blocked };
mtype state = awake;
byte buffered;   /* work that the waker has stored */
byte published;  /* as much of it as other cores see */
bool wanted;

active proctype store_buffer() {
end:
    do :: atomic { published != buffered -> published = buffered } od
}

active proctype waker() {
    do
    :: buffered < PIECES ->
        buffered++;
        if
        :: wanted -> atomic { published = buffered; wanted = false; state = awake }  /* under the queue's mutex */
        :: else
        fi
    :: else -> break
    od
}

inline change(from, to, changed) {
    atomic { changed = state == from; if :: changed -> state = to :: else fi }
}

active proctype sleeper() {
    byte taken;
    bool on;
    do
    :: taken == PIECES -> break
    :: taken < published -> taken++
    :: taken < PIECES ->
        state = announced;
        wanted = true;
        on = taken == published;
        if :: on -> change(announced, blocked, on) :: else fi;
        if :: on -> change(blocked, announced, on) :: else fi;  /* the first sleep ends, woken or not */
#ifndef BROKEN
        if :: on -> published == buffered :: else fi;  /* further sleeps, until the buffer has drained */
#endif
        on = on && taken == published;
        if :: on -> change(announced, blocked, on) :: else fi;
        if :: on -> state == awake :: else fi;
        wanted = false
    od
}
