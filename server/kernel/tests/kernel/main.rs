mod composition;
mod events;
mod lifecycle;
